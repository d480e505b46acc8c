"""Put results on the map, named and styled."""

from pathlib import Path

from qgis.core import (
    QgsMapLayer,
    QgsMultiBandColorRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingUtils,
)

from .about import tr

# QGIS holds no Python reference to a post-processor, which would then lose its override.
_pending: list["_Styler"] = []


class _Styler(QgsProcessingLayerPostProcessorInterface):
    """Processing's loader skips the style beside a file, and plain loading leaves time off."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.finished = False

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        style = Path(layer.source().partition("|")[0]).with_suffix(".qml")
        if style.exists():
            layer.loadNamedStyle(str(style))
        layer.setName(self.name)
        layer.triggerRepaint()
        self.finished = True


def load_on_completion(context: QgsProcessingContext, main: str, layers: dict[str, str]) -> None:
    """`layers` maps paths to names, bottom first. They load only if the user asked for `main`."""
    if not context.willLoadLayerOnCompletion(main):
        return
    _pending[:] = [styler for styler in _pending if not styler.finished]
    asked = context.layersToLoadOnCompletion()
    project = asked.pop(main).project
    context.setLayersToLoadOnCompletion(asked)
    for position, (path, name) in enumerate(layers.items()):
        details = QgsProcessingContext.LayerDetails(name, project, "OUTPUT")
        details.layerSortKey = position
        details.forceName = True
        context.addLayerToLoadOnCompletion(path, details)
        _pending.append(_Styler(name))
        context.layerToLoadOnCompletionDetails(path).setPostProcessor(_pending[-1])


def load_as_group(
    context: QgsProcessingContext, feedback: QgsProcessingFeedback, title: str
) -> None:
    """Add what a finished algorithm asked to load, in a new group on top of the layer tree."""
    project = context.project()
    group = project.layerTreeRoot().insertGroup(0, title)
    asked = context.layersToLoadOnCompletion()
    for path, details in sorted(asked.items(), key=lambda item: item[1].layerSortKey):
        layer = QgsProcessingUtils.mapLayerFromString(path, context)
        if layer is None:
            feedback.pushWarning(tr("QGIS cannot open {}.").format(path))
            continue
        details.postProcessor().postProcessLayer(layer, context, feedback)
        project.addMapLayer(context.temporaryLayerStore().takeMapLayer(layer), False)
        # The legend of a colour image only lists its bands.
        is_image = isinstance(layer.renderer(), QgsMultiBandColorRenderer)
        group.insertLayer(0, layer).setExpanded(not is_image)
