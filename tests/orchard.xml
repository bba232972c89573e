<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>Orchard: touch, item, command and end rewards</Summary></About>
  <ModSettings><MsPerTick>1</MsPerTick></ModSettings>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
      <Weather>clear</Weather>
    </ServerInitialConditions>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="0" y1="3" z1="0" x2="8" y2="5" z2="8" type="stone"/>
        <DrawCuboid x1="1" y1="4" z1="1" x2="7" y2="5" z2="7" type="air"/>
        <DrawCuboid x1="1" y1="3" z1="4" x2="7" y2="3" z2="4" type="gold_block"/>
        <DrawCuboid x1="0" y1="4" z1="1" x2="0" y2="4" z2="7" type="obsidian"/>
        <DrawBlock x="2" y="3" z="3" type="lapis_block"/>
        <DrawBlock x="6" y="3" z="2" type="redstone_block"/>
        <DrawBlock x="4" y="3" z="6" type="diamond_block"/>
        <DrawItem x="1" y="4" z="1" type="apple"/>
        <DrawItem x="5" y="4" z="5" type="apple"/>
        <DrawItem x="1" y="4" z="5" type="carrot"/>
      </DrawingDecorator>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Picker</Name>
    <AgentStart><Placement x="3.5" y="4" z="3.5" yaw="0" pitch="30"/></AgentStart>
    <AgentHandlers>
      <DiscreteMovementCommands/>
      <ChatCommands/>
      <AbsoluteMovementCommands/>
      <ObservationFromFullStats/>
      <ObservationFromFullInventory/>
      <ObservationFromGrid>
        <Grid name="floor"><min x="-2" y="-1" z="-2"/><max x="2" y="-1" z="2"/></Grid>
      </ObservationFromGrid>
      <VideoProducer><Width>16</Width><Height>12</Height></VideoProducer>
      <RewardForSendingCommand reward="-1"/>
      <RewardForTouchingBlockType>
        <Block type="gold_block" reward="3"/>
        <Block type="obsidian" reward="-2"/>
        <Block type="lapis_block" reward="7" behaviour="onceOnly"/>
        <Block type="redstone_block" reward="-50" behaviour="onceOnly"/>
      </RewardForTouchingBlockType>
      <RewardForCollectingItem>
        <Item type="apple" reward="30"/>
        <Item type="carrot" reward="12.5"/>
      </RewardForCollectingItem>
      <RewardForMissionEnd>
        <Reward description="goal" reward="100"/>
        <Reward description="tired" reward="-20"/>
      </RewardForMissionEnd>
      <AgentQuitFromTouchingBlockType>
        <Block type="diamond_block" description="goal"/>
        <Block type="redstone_block" description="trap"/>
      </AgentQuitFromTouchingBlockType>
      <AgentQuitFromReachingCommandQuota total="30" description="tired"/>
    </AgentHandlers>
  </AgentSection>
</Mission>
