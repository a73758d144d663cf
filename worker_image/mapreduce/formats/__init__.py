"""How files hold records. `reading` is the way in for input; nothing here knows where files are."""
