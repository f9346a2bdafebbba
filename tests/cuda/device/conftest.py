import pytest


@pytest.fixture
def stream():
    """Gives the library `streamed` a current stream of its own."""
    # The main suite loads this file too, and has no driver.
    import devices
    import streamed

    streamed.Array.stream = devices.DEVICES[0].new_stream()
    yield streamed.Array.stream
    streamed.Array.stream = 0
