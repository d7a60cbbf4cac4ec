"""Calling an export as its users do."""

import pickle

import numpy as np

import shardwright as sw
from programs import run_program

_WITHOUT_US = """
    import pickle, sys
    sys.modules.update(dict.fromkeys(["shardwright", "shardwright_transforms", "keras_hub"]))
    sys.modules["export_models"] = None
    import tensorflow as tf

    answers = []
    for folder, inputs in pickle.load(open(sys.argv[1], "rb")):
        outputs = tf.saved_model.load(folder).signatures["serving_default"](**inputs)
        answers.append({name: value.numpy() for name, value in outputs.items()})
    pickle.dump(answers, open(sys.argv[1], "wb"))
"""


def served_elsewhere(calls, scratch):
    """The outputs for each (folder, inputs), from a process that cannot import Shardwright."""
    file = scratch / "calls.pickle"
    file.write_bytes(pickle.dumps([(str(folder), inputs) for folder, inputs in calls]))
    run_program(_WITHOUT_US, file)
    return pickle.loads(file.read_bytes())


def signature(folder, name="serving_default"):
    import tensorflow as tf

    return tf.saved_model.load(str(folder)).signatures[name]


def columns_of(frame, description):
    """A DataFrame's columns, for the inputs that an export's description lists."""
    inputs = description["signatures"]["serving_default"]["inputs"]
    columns = {name: frame[each.get("column", name)] for name, each in inputs.items()}
    return {
        name: column.fillna("").tolist()
        if inputs[name]["dtype"] == "string"
        else column.to_numpy(inputs[name]["dtype"])
        for name, column in columns.items()
    }


def predicted(run, inputs):
    """What `predict` says: each row's prediction, and all the scores."""
    rows = sw.predict(run, inputs, all_scores=True)
    return [row["prediction"] for row in rows], np.array([[*r["scores"].values()] for r in rows])


def names(tensor):
    return np.char.decode(np.asarray(tensor).astype(bytes)).tolist()
