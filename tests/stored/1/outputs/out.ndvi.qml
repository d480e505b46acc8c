<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.40.0" styleCategories="Symbology|Temporal">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="-0.1" classificationMax="0.9">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" clip="0" minimumValue="-0.1" maximumValue="0.9">
          <item value="-0.1" color="#7f5a3c" label="-0.1" alpha="255"/>
          <item value="0.2" color="#e0cf9a" label="0.2" alpha="255"/>
          <item value="0.5" color="#9cc25c" label="0.5" alpha="255"/>
          <item value="0.9" color="#0b5d2a" label="0.9" alpha="255"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
    <brightnesscontrast brightness="0" contrast="0" gamma="1"/>
  </pipe>
</qgis>