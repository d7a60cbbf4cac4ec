from foreign.mutate_records import originals, trial


def test_mutated_files_give_a_clear_error_or_a_correct_read(tmp_path):
    samples = list(originals())
    outcomes = {trial(seed, samples, tmp_path) for seed in range(240)}
    assert outcomes >= {False, "example", "sequence_example", "tensor", "bytes", "mixed"}
