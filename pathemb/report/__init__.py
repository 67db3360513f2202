"""What a report says, and the HTML page that shows it."""
