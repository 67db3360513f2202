"""What is asked. A task owns its split, what it leaves out of answers, and its measures."""
