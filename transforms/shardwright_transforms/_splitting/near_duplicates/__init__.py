"""Near-duplicates: different files that show the same picture.

`search` chooses the pairs of signatures that `likeness` compares, `sets` joins the similar ones
into sets, and `members` applies those to the examples.
"""
