"""What a command does from start to end, composed from the layers below."""
