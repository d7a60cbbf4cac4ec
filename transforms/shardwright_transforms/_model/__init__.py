"""What every stage agrees on: recipe, schema, features, references and manifest."""
