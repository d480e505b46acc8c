<PAMDataset>
  <PAMRasterBand band="1">
    <GDALRasterAttributeTable tableType="thematic">
      <FieldDefn index="0"><Name>Value</Name><Type>0</Type><Usage>5</Usage></FieldDefn>
      <FieldDefn index="1"><Name>Name</Name><Type>2</Type><Usage>2</Usage></FieldDefn>
      <FieldDefn index="2"><Name>Red</Name><Type>0</Type><Usage>6</Usage></FieldDefn>
      <FieldDefn index="3"><Name>Green</Name><Type>0</Type><Usage>7</Usage></FieldDefn>
      <FieldDefn index="4"><Name>Blue</Name><Type>0</Type><Usage>8</Usage></FieldDefn>
      <FieldDefn index="5"><Name>Count</Name><Type>1</Type><Usage>1</Usage></FieldDefn>
      <Row index="0"><F>1</F><F>early</F><F>235</F><F>189</F><F>70</F><F>3454</F></Row>
      <Row index="1"><F>2</F><F>late</F><F>54</F><F>177</F><F>178</F><F>1730</F></Row>
      <Row index="2"><F>65535</F><F>unknown</F><F>176</F><F>176</F><F>176</F><F>0</F></Row>
    </GDALRasterAttributeTable>
  </PAMRasterBand>
</PAMDataset>