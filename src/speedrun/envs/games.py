"""Where a game keeps its facts in the console's 128 bytes. Only training reads them."""

# For each ROM, the byte that holds each field of `core.types.FACTS`. The emulator counts lives.
RAM: dict[str, dict[str, int]] = {
    "montezuma_revenge": {
        "level": 57,
        "room": 3,
        "x": 42,
        "y": 43,
        "inventory": 65,
        "dying": 55,
    },
}
MOST_ROOMS = 24
