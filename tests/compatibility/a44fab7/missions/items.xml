<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>Collect items and reach the diamond block, with every kind of observation</Summary></About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="0" y1="3" z1="0" x2="6" y2="5" z2="6" type="stone"/>
        <DrawCuboid x1="1" y1="4" z1="1" x2="5" y2="5" z2="5" type="air"/>
        <DrawCuboid x1="1" y1="3" z1="3" x2="3" y2="3" z2="3" type="lava"/>
        <DrawBlock x="4" y="3" z="2" type="gold_block"/>
        <DrawBlock x="5" y="3" z="4" type="lapis_block"/>
        <DrawBlock x="3" y="3" z="5" type="sandstone"/>
        <DrawBlock x="1" y="3" z="5" type="diamond_block"/>
        <DrawItem x="5" y="4" z="1" type="apple"/>
        <DrawItem x="5" y="4" z="5" type="carrot"/>
      </DrawingDecorator>
      <ServerQuitFromTimeUp timeLimitMs="2000"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Agent</Name>
    <AgentStart>
      <Placement x="1.5" y="4" z="1.5" yaw="0" pitch="45"/>
      <Inventory><InventoryItem slot="0" type="stick" quantity="2"/></Inventory>
    </AgentStart>
    <AgentHandlers>
      <DiscreteMovementCommands>
        <ModifierList type="allow-list">
          <command>movenorth</command><command>movesouth</command><command>moveeast</command><command>movewest</command>
        </ModifierList>
      </DiscreteMovementCommands>
      <ObservationFromFullStats/>
      <RewardForSendingCommand reward="-1"/>
      <ObservationFromGrid>
        <Grid name="floor"><min x="-1" y="-1" z="-1"/><max x="1" y="-1" z="1"/></Grid>
      </ObservationFromGrid>
      <ObservationFromNearbyEntities><Range name="entities" xrange="6" yrange="2" zrange="6"/></ObservationFromNearbyEntities>
      <ObservationFromRay/>
      <ObservationFromFullInventory/>
      <RewardForTouchingBlockType>
        <Block type="lava" reward="-100" behaviour="onceOnly"/>
        <Block type="lapis_block" reward="7" behaviour="onceOnly"/>
        <Block type="gold_block" reward="5" behaviour="onceOnly"/>
        <Block type="diamond_block" reward="100" behaviour="onceOnly"/>
      </RewardForTouchingBlockType>
      <RewardForCollectingItem>
        <Item type="carrot" reward="12"/>
        <Item type="apple" reward="20"/>
      </RewardForCollectingItem>
      <AgentQuitFromTouchingBlockType>
        <Block type="lava" description="lava"/>
        <Block type="diamond_block" description="goal"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
