"""Results as tables, JSON, Markdown and HTML, and the gates on them."""
