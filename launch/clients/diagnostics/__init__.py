"""The checks of `blockstep doctor`, and the detection of known failures in client logs."""
