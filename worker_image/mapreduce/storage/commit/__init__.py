"""How a job's files become its output.

    _temporary/owner                   the job that holds the folder
    _temporary/UID/claim               its commit right: present while it may commit
    _temporary/UID/stage-N/TOKEN       a file that an attempt wrote, under a random name
    _temporary/UID/stage-N/receipt-*   what one attempt wrote
    _temporary/UID/stage-N/commit      the last stage's fixed list of new and old files
    _temporary/UID/sealed-N-STEP-ROUND an earlier stage's fixed list of files

A committer fixes its list and then checks its right; clean-up removes that right and then looks
for lists. So either the committer stops, or clean-up finds its list and can undo what it did.
"""
