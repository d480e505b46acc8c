<PAMDataset>
  <PAMRasterBand band="1">
    <GDALRasterAttributeTable tableType="thematic">
    {% for name, type, usage in [("Value", 0, 5), ("Name", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8), ("Count", 1, 1)] %}
      <FieldDefn index="{{ loop.index0 }}"><Name>{{ name }}</Name><Type>{{ type }}</Type><Usage>{{ usage }}</Usage></FieldDefn>
    {% endfor %}
    {% for code, name, colour, count in rows %}
      <Row index="{{ loop.index0 }}"><F>{{ code }}</F><F>{{ name }}</F>{% for part in colour %}<F>{{ part }}</F>{% endfor %}<F>{{ count }}</F></Row>
    {% endfor %}
    </GDALRasterAttributeTable>
  </PAMRasterBand>
</PAMDataset>
