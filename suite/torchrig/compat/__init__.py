"""The scripts that torchrig replaces, each with its flags, plan, log and files."""
