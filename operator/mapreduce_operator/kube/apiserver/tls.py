"""Which certificates of an API server are trusted."""

import ssl


def like_kubectl(context: ssl.SSLContext) -> ssl.SSLContext:
    """Python 3.13 demands key identifiers, which the certificates of older clusters lack."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
