"""The one exception that commands turn into a message."""


class DcnetError(Exception):
    """A problem that the user can fix. The text names the cause and is shown as it is."""
