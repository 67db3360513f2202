"""What training optimises. Each objective feeds its kernel behind the one interface in base.py."""
