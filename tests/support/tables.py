"""Write workbooks, and keep what a reader logs."""

import zipfile
from datetime import date
from xml.sax.saxutils import escape

from kgvsf import Progress

_OFFICE = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_OFFICE}/spreadsheetml/2006/main"'
_LINKS = f"{_OFFICE}/officeDocument/2006/relationships"


class Log(Progress):
    text = ""

    def say(self, level, message):
        self.text += message + "\n"


def workbook(path, *, epoch=date(1899, 12, 30), **sheets):
    """An xlsx file with a sheet for each list of rows. Old Macs count days from 1904."""

    def cell(value):
        if isinstance(value, date):
            return f'<c s="1"><v>{(value - epoch).days}</v></c>'
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "<c/>" if value is None else f"<c><v>{value}</v></c>"

    def links(*targets):
        items = "".join(
            f'<Relationship Id="r{n}" Type="{_LINKS}/{kind}" Target="{target}"/>'
            for n, (kind, target) in enumerate(targets)
        )
        return (
            f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{items}</Relationships>'
        )

    names = "".join(
        f'<sheet name="{s}" sheetId="{n + 1}" r:id="r{n}"/>' for n, s in enumerate(sheets)
    )
    parts = {
        "_rels/.rels": links(("officeDocument", "xl/workbook.xml")),
        "xl/_rels/workbook.xml.rels": links(
            *(("worksheet", f"worksheets/{s}.xml") for s in sheets)
        ),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}"><workbookPr '
        f'date1904="{int(epoch.year == 1904)}"/><sheets>{names}</sheets></workbook>',
        "xl/styles.xml": f'<styleSheet {_MAIN}><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/>'
        "</cellXfs></styleSheet>",
    }
    for name, rows in sheets.items():
        body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/worksheets/{name}.xml"] = (
            f"<worksheet {_MAIN}><sheetData>{body}</sheetData></worksheet>"
        )
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path
