# launcher.pl CALLS RULES PROGRAM...: does what launcher.py does, but is quicker to start.
# It loads no module, since even `use strict` would add to the time of every command.
my ($calls, $rules, @program) = @ARGV;
my ($prctl, $openat, $close) = map { $_ + 0 } split /,/, $calls;
my ($create_ruleset, $add_rule, $restrict_self, $path_beneath) = (444, 445, 446, 1);
my ($from_here, $only_the_path) = (-100, 010000000);
my ($no_new_privileges, $drop_capability, @to_watch_processes) = (38, 24, 21, 38);

sub refuse {
    print STDERR "The command did not run, since the shell could not be confined: $!\n";
    exit 126;
}

open(my $file, '<:raw', $rules) or refuse();
my ($given_up, @exceptions) = split /\0/, do { local $/; <$file> };
my $attributes = pack 'Q', $given_up;
my $ruleset = syscall($create_ruleset, $attributes, length $attributes, 0);
refuse() if $ruleset < 0;
while (my ($rights, $path) = splice @exceptions, 0, 2) {
    my $place = syscall($openat, $from_here, $path, $only_the_path);
    next if $place < 0;
    my $rule = pack 'Ql', $rights, $place;
    syscall($add_rule, $ruleset, $path_beneath, $rule, 0);
    syscall($close, $place);
}
syscall($prctl, $drop_capability, $_, 0, 0, 0) for @to_watch_processes;
syscall($prctl, $no_new_privileges, 1, 0, 0, 0) == 0 or refuse();
syscall($restrict_self, $ruleset, 0) == 0 or refuse();
delete $ENV{PERL_SKIP_LOCALE_INIT};
exec { $program[0] } @program or refuse();
