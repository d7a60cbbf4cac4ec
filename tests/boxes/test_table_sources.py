"""Tables with a row for each box."""

import io

import pandas as pd
import pytest

import shardwright as sw
from boxes.box_sources import images, scan
from building import put
from readings.judged import advice_in

FILES = images("images/a.jpg", "images/b.jpg")


def table(header, *rows):
    return "\n".join([header, *rows, ""]).encode()


@pytest.mark.parametrize(
    ("header", "row", "size"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "a.jpg,99,50,{},10,20,40,30", (50, 99)),
        ("Image Path;Label;X_min;X_max;Y_min;Y_max", "images\\a.jpg;{};10,0;40;20;30", None),
        ("image_id,class_name,class_id,x1,y1,x2,y2", "a,{},7,10,20,40,30", None),
        ("path\tname\tleft\ttop\tright\tbottom", "/old/a.jpg\t{}\t10\t20\t40\t30", None),
        ("file,category,x,y,width,height", "a.jpg,{},10,20,30,10", None),
        ("file,label,cx,cy,w,h,width,height", "a.jpg,{},25,25,30,10,99,50", (50, 99)),
        ("img,label,xmin,ymin,xmax,ymax,width,height", "a.jpg,{},10,20,40,30,30,10", None),
        (
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height",
            "{},10,20,30,10,a.jpg,99,50",
            (50, 99),
        ),
        ("image_id,width,height,bbox,label", 'a,99,50,"[10.0, 20.0, 30.0, 10.0]",{}', (50, 99)),
        (None, "images/a.jpg,10,20,40,30,{}", None),
    ],
)
def test_usual_columns(tmp_path, header, row, size):
    lines = [*filter(None, [header]), row.format("cat"), row.format("dog")]
    found = scan(put(tmp_path, images("images/a.jpg") | {"boxes.csv": table(*lines)}))
    assert found.boxes == {"images/a.jpg": [(name, 10, 20, 40, 30) for name in ("cat", "dog")]}
    annotation = found.rows["images/a.jpg"]["annotation"]
    assert (annotation["height"], annotation["width"]) == (size or (None, None))
    assert (annotation["relative"], found.messages) == (False, ())


def test_fractions_and_crowds(tmp_path):
    rows = "a,/m/01,0.1,0.4,0.2,0.3,1", "b,/m/01,0,1,0,1,0"
    content = table("ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf", *rows)
    found = scan(put(tmp_path, FILES | {"t.csv": content}))
    assert found.boxes["images/a.jpg"] == [("/m/01", 0.1, 0.2, 0.4, 0.3)]
    annotation = found.rows["images/a.jpg"]["annotation"]
    assert annotation["relative"]
    assert annotation["objects"][0]["crowd"]


@pytest.mark.parametrize(
    ("header", "row", "corners"),
    [
        ("file,x,y,w,h", "a.jpg,0.4,0.4,0.2,0.2", [(0.3, 0.3, 0.5, 0.5), (0.4, 0.4, 0.6, 0.6)]),
        ("file,bbox", "a.jpg,1 2 10 20", [(1, 2, 10, 20), (1, 2, 11, 22)]),
    ],
)
def test_an_unclear_format_is_doubted(tmp_path, header, row, corners):
    found = scan(put(tmp_path, images("a.jpg") | {"t.csv": table(header, row)}))
    results = [scan(**options) for options in advice_in(found.layout.doubts[0], tmp_path)]
    assert [each.boxes["a.jpg"] for each in results] == [[("object", *each)] for each in corners]
    assert [each.layout.doubts for each in results] == [(), ()]
    assert found.boxes == results[0].boxes


def test_a_refresh_keeps_the_format(tmp_path):
    first = scan(put(tmp_path, FILES | {"t.csv": table("file,bbox", "a.jpg,5 5 2 2")}))
    again = scan(put(tmp_path, {"t.csv": table("file,bbox", "a.jpg,1 1 4 4")}), first.detected)
    assert again.boxes["images/a.jpg"] == [("object", 1, 1, 5, 5)]


def test_bad_rows_are_listed(tmp_path):
    rows = [
        *("a.jpg,cat,1,2,3,4", "b.jpg,,,,,", "a.jpg,cat,1,two,3,4", "a.jpg,,1,2,3,4"),
        *("gone.jpg,cat,1,2,3,4", ",cat,1,2,3,4", "a.jpg,cat,1,2", "a.jpg,dog,1,2,3,4"),
    ]
    found = scan(put(tmp_path, FILES | {"t.csv": table("file,class,x1,y1,x2,y2", *rows)}))
    assert found.boxes == {
        "images/a.jpg": [("cat", 1, 2, 3, 4), ("dog", 1, 2, 3, 4)],
        "images/b.jpg": [],
    }
    assert found.unread == {"t.csv:4": "bad-line", "t.csv:5": "bad-line"}
    assert found.reasons == {
        "images/gone.jpg": "missing",
        "t.csv:7": "no-image",
        "t.csv:8": "malformed-row",
    }


def test_thousands_marks(tmp_path):
    header = "file;x1;y1;x2;y2"
    put(tmp_path, images("a.jpg") | {"t.csv": table(header, "a.jpg;1;2;1,024;4")})
    assert scan(tmp_path).boxes["a.jpg"] == [("object", 1, 2, 1024, 4)]
    with pytest.raises(sw.DataError, match="decimal mark") as stop:
        scan(put(tmp_path, {"t.csv": table(header, "a.jpg;2,500;3,500;4,500;5,500")}))
    results = [scan(**options).boxes["a.jpg"][0][1] for options in advice_in(stop.value, tmp_path)]
    assert results == [2.5, 2500]


def test_splits_by_file_or_column(tmp_path):
    header, a, b = "file,class,x1,y1,x2,y2", "a.jpg,cat,1,2,3,4", "b.jpg,cat,1,2,3,4"
    tables = {"train_labels.csv": [a], "test_labels.csv": [b], "all_labels.csv": [a, b]}
    put(tmp_path / "1", FILES | {f"data/{n}": table(header, *rows) for n, rows in tables.items()})
    content = table(header + ",split,video", a + ",Train,v1", b + ",test,v2")
    put(tmp_path / "2", FILES | {"t.csv": content})
    for found in (scan(tmp_path / "1"), scan(tmp_path / "2")):
        assert found.splits == {"images/a.jpg": "train", "images/b.jpg": "test"}
        assert found.messages == ()
    assert scan(tmp_path / "1/data/test_labels.csv").splits == {"images/b.jpg": None}
    assert scan(tmp_path / "2", group_by="video").rows["images/b.jpg"]["group"] == "v2"
    with pytest.raises(sw.DataError, match=r"val_labels\.csv does not read"):
        scan(put(tmp_path / "1", {"data/val_labels.csv": bytes(500)}))


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "jsonl"])
def test_other_kinds_of_table(tmp_path, ending):
    frame = pd.DataFrame({"image": ["a.jpg"] * 2, "label": [3, 5], "x": 1, "y": 2, "w": 3, "h": 4})
    file = io.BytesIO()
    if ending == "jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        (frame.to_excel if ending == "xlsx" else frame.to_parquet)(file, index=False)
    found = scan(put(tmp_path, images("a.jpg") | {f"t.{ending}": file.getvalue()}))
    assert found.boxes == {"a.jpg": [("3", 1, 2, 4, 6), ("5", 1, 2, 4, 6)]}
    assert found.layout.class_ids == {"3": 3, "5": 5}


def test_each_split_of_a_table_may_have_its_own_image_of_a_name(tmp_path):
    rows = "1.jpg,cat,1,2,3,4,train", "1.jpg,dog,1,2,3,4,val", "1.jpg,cat,2,2,3,4,train"
    content = table("file,class,x1,y1,x2,y2,split", *rows)
    found = scan(put(tmp_path, images("train/1.jpg", "val/1.jpg") | {"t.csv": content}))
    assert found.splits == {"train/1.jpg": "train", "val/1.jpg": "validation"}
    assert found.boxes["val/1.jpg"] == [("dog", 1, 2, 3, 4)]
    assert len(found.boxes["train/1.jpg"]) == 2


def test_one_class_however_it_is_typed(tmp_path):
    rows = "a.jpg,caf\u00e9 cup,1,2,3,4", "a.jpg, cafe\u0301\u00a0cup,1,2,3,4"
    put(tmp_path, images("a.jpg") | {"t.csv": table("file,class,x1,y1,x2,y2", *rows)})
    assert scan(tmp_path).layout.classes == ("caf\u00e9 cup",)


def test_the_class_column_can_be_named(tmp_path):
    content = table("file,animal,x1,y1,x2,y2", "a.jpg,cat,1,2,3,4", "a.jpg,dog,1,2,3,4")
    found = scan(put(tmp_path, images("a.jpg") | {"t.csv": content}))
    assert "--task detect --label-column NAME" in found.layout.warnings[0]
    assert scan(tmp_path, task="detect", label_column="animal").layout.classes == ("cat", "dog")
