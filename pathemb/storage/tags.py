"""The keys that mark, in an archive's JSON, what plain JSON cannot say. No name of a user's starts as they do."""

RECORD = "\0record"
TUPLE = "\0tuple"
KEYS = "\0keys"
MATRIX = "\0matrix"
COLUMN = "\0column"
