"""Rewrite the files that are made from the requests. Run it after changing a field or a task."""

from pathlib import Path

from scripts.plugin_tasks import plugin_file
from scripts.reference import reference_page

ROOT = Path(__file__).parent.parent
GENERATED = {
    ROOT / "kgvsf_qgis" / "tasks.json": plugin_file,
    ROOT / "docs" / "reference.md": reference_page,
}

if __name__ == "__main__":
    for path, content in GENERATED.items():
        path.write_text(content(), "utf-8", newline="\n")
