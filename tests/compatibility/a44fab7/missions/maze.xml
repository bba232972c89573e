<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>Reach the emerald block of a random maze</Summary></About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
      <DrawingDecorator>
        <DrawCuboid x1="-1" y1="3" z1="-1" x2="4" y2="7" z2="4" type="cobblestone"/>
      </DrawingDecorator>
      <MazeDecorator>
        <Seed>random</Seed>
        <SizeAndPosition width="4" length="4" height="4" scale="1" xOrigin="0" yOrigin="3" zOrigin="0"/>
        <StartBlock type="cobblestone" fixedToEdge="false"/>
        <EndBlock type="emerald_block" fixedToEdge="false"/>
        <PathBlock type="cobblestone"/>
        <FloorBlock type="cobblestone"/>
        <GapBlock type="lava"/>
        <GapProbability>0.25</GapProbability>
        <AllowDiagonalMovement>false</AllowDiagonalMovement>
      </MazeDecorator>
      <ServerQuitFromTimeUp timeLimitMs="1500"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Agent</Name>
    <AgentStart>
      <Placement x="0.5" y="5" z="0.5" yaw="0"/>
    </AgentStart>
    <AgentHandlers>
      <DiscreteMovementCommands>
        <ModifierList type="allow-list">
          <command>movenorth</command><command>movesouth</command><command>moveeast</command><command>movewest</command>
        </ModifierList>
      </DiscreteMovementCommands>
      <ObservationFromFullStats/>
      <RewardForSendingCommand reward="-1"/>
      <RewardForTouchingBlockType>
        <Block type="lava" reward="-20" behaviour="onceOnly"/>
        <Block type="emerald_block" reward="100" behaviour="onceOnly"/>
      </RewardForTouchingBlockType>
      <AgentQuitFromTouchingBlockType>
        <Block type="lava"/>
        <Block type="emerald_block"/>
      </AgentQuitFromTouchingBlockType>
    </AgentHandlers>
  </AgentSection>
</Mission>
