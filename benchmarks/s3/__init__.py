"""Jobs on S3, behind a proxy that delays each request."""
