"""How files hold records. Nothing here knows where files are."""
