"""What the pytest suites share. Tests reach most of it through the fixtures of conftest.py."""
