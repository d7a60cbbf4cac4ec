"""The stages of a job as Beam transforms. No other private module imports Beam."""
