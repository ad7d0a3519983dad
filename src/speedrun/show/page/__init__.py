"""The web page. It reads run folders, and leaves all work to the command."""
