<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>Reach a position 19 blocks from the start, on undrawn ground</Summary></About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>
      <ServerQuitFromTimeUp timeLimitMs="4000"/>
      <ServerQuitWhenAnyAgentFinishes/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection mode="Survival">
    <Name>Agent</Name>
    <AgentStart>
      <Placement x="0.5" y="4" z="0.5" yaw="0"/>
    </AgentStart>
    <AgentHandlers>
      <DiscreteMovementCommands>
        <ModifierList type="allow-list">
          <command>movenorth</command><command>movesouth</command><command>moveeast</command><command>movewest</command>
        </ModifierList>
      </DiscreteMovementCommands>
      <ObservationFromFullStats/>
      <RewardForSendingCommand reward="-1"/>
      <RewardForReachingPosition>
        <Marker x="2.5" y="4" z="5.5" reward="20" tolerance="1.1" oneshot="true"/>
        <Marker x="2.5" y="4" z="10.5" reward="20" tolerance="1.1" oneshot="true"/>
        <Marker x="3.5" y="4" z="15.5" reward="20" tolerance="1.1" oneshot="true"/>
        <Marker x="3.5" y="4" z="19.5" reward="100" tolerance="1.1" oneshot="true"/>
      </RewardForReachingPosition>
      <AgentQuitFromReachingPosition>
        <Marker x="3.5" y="4" z="19.5" tolerance="1.1" description="goal"/>
      </AgentQuitFromReachingPosition>
    </AgentHandlers>
  </AgentSection>
</Mission>
