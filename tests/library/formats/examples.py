import json

from spanwatch.formats import read_training


def json_lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def task(text, regions, **annotation):
    """A task of Label Studio."""
    result = [{"type": "labels", "value": region} for region in regions]
    return {"data": {"sentence": text}, "annotations": [{"result": result, **annotation}]}


def labeled(path, **options):
    records = read_training(path, **options)
    return [(r.string, [(r.string[s.start : s.end], s.label) for s in r.spans]) for r in records]
