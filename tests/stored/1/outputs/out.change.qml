<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.40.0" styleCategories="Symbology|Temporal">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="-0.1" classificationMax="0.1">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" clip="0" minimumValue="-0.1" maximumValue="0.1">
          <item value="-0.1" color="#8c510a" label="-0.1" alpha="255"/>
          <item value="0" color="#f5f5f5" label="0" alpha="255"/>
          <item value="0.1" color="#01665e" label="+0.1" alpha="255"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
    <brightnesscontrast brightness="0" contrast="0" gamma="1"/>
  </pipe>
</qgis>