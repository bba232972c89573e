from support.launcher.fake_install import confinement, harness, xvfb  # noqa: F401
