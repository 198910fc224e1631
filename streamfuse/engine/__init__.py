"""The windows and the Fuser. No I/O and no clock: time is an argument."""
