"""Google Cloud Storage and Azure Blob Storage, which commit by copying within the store."""
