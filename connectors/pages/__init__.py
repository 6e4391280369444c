"""Reading one value from a web page or a JSON API."""
