"""A minimal mission XML template. Each inserted fragment starts on a fixed line, given by `*_LINE`."""

SERVER_LINE = 7
START_LINE = 13
HANDLERS_LINE = 16


def create_mission_xml(
    server="", start="", handlers="", *, generator="<FlatWorldGenerator/>", conditions="", mode="Survival"
):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>Café</Summary></About>
  <ServerSection><ServerInitialConditions>{conditions}</ServerInitialConditions>
    <ServerHandlers>
      {generator}
      {server}
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="{mode}">
    <Name>Ada</Name>
    <AgentStart>
      {start}
    </AgentStart>
    <AgentHandlers>
      {handlers}
    </AgentHandlers>
  </AgentSection>
</Mission>
"""


def create_drawing(*objects):
    return f"<DrawingDecorator>{''.join(objects)}</DrawingDecorator>"


def draw_cuboid(block, x1, y1, z1, x2, y2, z2, shape="DrawCuboid"):
    return f'<{shape} type="{block}" x1="{x1}" y1="{y1}" z1="{z1}" x2="{x2}" y2="{y2}" z2="{z2}"/>'
