<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About><Summary>A walk in a new forest</Summary></About>
  <ServerSection>
    <ServerInitialConditions>
      <Time><StartTime>6000</StartTime><AllowPassageOfTime>false</AllowPassageOfTime></Time>
    </ServerInitialConditions>
    <ServerHandlers>
      <BiomeGenerator biome="4" forceReset="true"/>
      <ServerQuitFromTimeUp timeLimitMs="25000"/>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Walker</Name>
    <AgentStart/>
    <AgentHandlers>
      <ContinuousMovementCommands>
        <ModifierList type="deny-list"><command>pitch</command></ModifierList>
      </ContinuousMovementCommands>
    </AgentHandlers>
  </AgentSection>
</Mission>
