"""Does Copilot keep track of a booking? Scripted, unless EVAL_MODEL names a live model."""

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval


def host(bookings, script, ask_user=None):
    def book_table(name: str, guests: int) -> str:
        """Book a table for tonight. Booking again under the same name changes that booking."""
        bookings[name] = guests
        return f"{name} has a table for {guests}."

    return CopilotEval(
        name="host",
        **live_or(
            ScriptedModel(script),
            instructions="You book tables. Never guess the number of guests: ask the user.",
        ),
        tools=[book_table],
        client_mode="empty",  # No shell and no file tools.
        ask_user=ask_user,
    )


async def test_remembers_the_booking(copilot_session, record_property):
    bookings = {}
    script = [
        call("book_table", name="Okafor", guests=4),
        say("Booked for four."),
        call("book_table", name="Okafor", guests=6),
        say("Changed to six."),
    ]

    async with copilot_session(host(bookings, script)) as chat:
        first = await chat.send("Book a table for 4 under the name Okafor.")
        assert first.success, first.error
        assert bookings == {"Okafor": 4}

        # Neither the name nor the first number is repeated.
        second = await chat.send("Two more are coming. Please change it.")

    record_property("bookings", bookings)
    assert second.success, second.error
    assert bookings == {"Okafor": 6}


async def test_asks_for_what_is_missing(copilot_eval, record_property):
    bookings, questions = {}, []
    script = [
        call("ask_user", question="For how many guests?"),
        call("book_table", name="Okafor", guests=7),
        say("Booked for seven."),
    ]

    def answer(question, choices):
        questions.append(question)
        return "There will be 7 of us."

    result = await copilot_eval(host(bookings, script, answer), "Book a table for Okafor.")

    record_property("questions", questions)
    assert result.success, result.error
    assert bookings == {"Okafor": 7}
