def with_tax(price):
    """Add 20% tax."""
    return price * 1.2


def discounted(price, percent):
    """Take `percent` percent off the price."""
    return price + price * percent / 100
