"""The subcommands that run on a device."""
