# The device plugin.
