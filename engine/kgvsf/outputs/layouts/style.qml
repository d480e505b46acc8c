<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.40.0" styleCategories="Symbology|Temporal">
{% if periods | length == 1 %}
  <temporal enabled="1" mode="0">
    <fixedRange><start>{{ periods[0][0] }}</start><end>{{ periods[0][1] }}</end></fixedRange>
  </temporal>
{% elif periods %}
  <temporal enabled="1" mode="3">
    <ranges>
    {% for first, last in periods %}
      <range band="{{ loop.index }}" begin="{{ first }}" end="{{ last }}" includeBeginning="1" includeEnd="1"/>
    {% endfor %}
    </ranges>
  </temporal>
{% endif %}
  <pipe>
{% if channels %}
    <rasterrenderer type="multibandcolor" opacity="1" alphaBand="-1"{% for name, band in channels.items() %} {{ name }}Band="{{ band + 1 }}"{% endfor %}>
    {% for name in channels %}
      <{{ name }}ContrastEnhancement>
        <minValue>{{ black }}</minValue><maxValue>{{ white }}</maxValue><algorithm>StretchToMinimumMaximum</algorithm>
      </{{ name }}ContrastEnhancement>
    {% endfor %}
    </rasterrenderer>
{% elif colours.ramp %}
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1" classificationMin="{{ colours.stops[0][0] }}" classificationMax="{{ colours.stops[-1][0] }}">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" clip="0" minimumValue="{{ colours.stops[0][0] }}" maximumValue="{{ colours.stops[-1][0] }}">
        {% for value, colour, label in colours.stops %}
          <item value="{{ value }}" color="{{ colour }}" label="{{ label }}" alpha="255"/>
        {% endfor %}
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
{% else %}
    <rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
      <colorPalette>
      {% for value, colour, label in colours.stops %}
        <paletteEntry value="{{ value }}" color="{{ colour }}" label="{{ label }}" alpha="255"/>
      {% endfor %}
      </colorPalette>
    </rasterrenderer>
{% endif %}
    <brightnesscontrast brightness="0" contrast="0" gamma="{{ gamma }}"/>
  </pipe>
</qgis>
