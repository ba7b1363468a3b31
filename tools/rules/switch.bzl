"""A build setting that is on or off."""

switch = rule(implementation = lambda _: [], build_setting = config.bool(flag = True))
