"""Input from web servers, and from the Hugging Face Hub."""
