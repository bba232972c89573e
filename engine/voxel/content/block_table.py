"""The table of Minecraft 1.11's blocks.

The columns are id, name, shape, hardness, tool, texture pattern and colours, then these optional entries:

- `drop=item` or `drop=item*count`: what the block drops, if not itself. `drop=-` is nothing.
- `meta=names`: the entries of `blocks._PROPERTIES` that define the block's variants, colours or facings.
- The flags `replaceable`, `climbable`, `falls` and `slippery`.

A hardness of -1 means unbreakable. A digit after the tool is the minimum tool tier that yields the drop.
"""

_ROWS = """
0 air none 0 - plain 000000 replaceable drop=-
1 stone cube 1.5 pickaxe0 rough 7d7d7d meta=stone drop=cobblestone
2 grass cube .6 shovel turf 866043,6aa040 drop=dirt
3 dirt cube .5 shovel soil 866043 meta=dirt
4 cobblestone cube 2 pickaxe0 cobbles 828282
5 planks cube 2 axe planks a2834f meta=wood
6 sapling plant 0 - bush 4a7d26 meta=wood
7 bedrock cube -1 - blotches 555555
8 flowing_water liquid -1 - ripples 2f50e0 replaceable drop=-
9 water liquid -1 - ripples 2f50e0 replaceable drop=-
10 flowing_lava liquid -1 - molten d4500e,fcb52c replaceable drop=-
11 lava liquid -1 - molten d4500e,fcb52c replaceable drop=-
12 sand cube .5 shovel grain dbd3a0 falls meta=sand
13 gravel cube .6 shovel soil 837e7c falls
14 gold_ore cube 3 pickaxe2 ore 7d7d7d,fcee4b
15 iron_ore cube 3 pickaxe1 ore 7d7d7d,d8af93
16 coal_ore cube 3 pickaxe0 ore 7d7d7d,2b2b2b drop=coal
17 log cube 2 axe bark 665130,b0905a meta=log
18 leaves cube .2 shears foliage 3f7d22 meta=log drop=-
19 sponge cube .6 - soil c3c455
20 glass cube .3 - glass d5eef2 drop=-
21 lapis_ore cube 3 pickaxe1 ore 7d7d7d,1c48b8 drop=dye*6
22 lapis_block cube 3 pickaxe1 metal 26439c
23 dispenser cube 3.5 pickaxe0 hatch 787878,303030 meta=six_directions
24 sandstone cube .8 pickaxe0 strata d9d19d
25 noteblock cube .8 axe crate 654433
26 bed low9 .2 - cloth 8e1616 meta=bed
27 golden_rail flat .7 pickaxe rails 6d5633,e8c040 meta=rail
28 detector_rail flat .7 pickaxe rails 6d5633,a08080 meta=rail
29 sticky_piston cube .5 - turf 6e6e6e,7fa860 meta=six_directions
30 web plant 4 shears0 web e4e4e4 drop=string
31 tallgrass plant 0 - blades 5f9a38 replaceable drop=-
32 deadbush plant 0 - blades 7b4f19 replaceable drop=stick
33 piston cube .5 - turf 6e6e6e,a2834f meta=six_directions
34 piston_head cube .5 - planks a2834f meta=six_directions drop=-
35 wool cube .8 shears cloth dedede meta=colour
36 piston_extension none -1 - plain 000000 drop=-
37 yellow_flower plant 0 - flower 3f8a22,f1f902 meta=dandelion
38 red_flower plant 0 - flower 3f8a22,d2130c meta=flower
39 brown_mushroom plant 0 - flower cdb99c,916d55
40 red_mushroom plant 0 - flower cdb99c,e21212
41 gold_block cube 3 pickaxe2 metal f9e04b
42 iron_block cube 5 pickaxe1 metal dcdcdc
43 double_stone_slab cube 2 pickaxe0 metal a2a2a2 meta=slab drop=stone_slab*2
44 stone_slab slab 2 pickaxe0 metal a2a2a2 meta=slab,slab_half
45 brick_block cube 2 pickaxe0 bricks 985440,b0a49c
46 tnt cube 0 - band c8401c,e6e6e6
47 bookshelf cube 1.5 axe books a2834f,7a3c48 drop=book*3
48 mossy_cobblestone cube 2 pickaxe0 cobbles 677d67
49 obsidian cube 50 pickaxe3 blotches 1a1428
50 torch torch 0 - torch 6d5633,ffd84a meta=torch
51 fire plant 0 - blades f08a1c replaceable drop=-
52 mob_spawner cube 5 pickaxe0 bars 1f2f3c drop=-
53 oak_stairs stairs 2 axe planks a2834f
54 chest chest 2.5 axe crate a0702a meta=wall
55 redstone_wire flat 0 - web a00000 drop=redstone
56 diamond_ore cube 3 pickaxe2 ore 7d7d7d,5decf5 drop=diamond
57 diamond_block cube 5 pickaxe2 metal 62dcd6
58 crafting_table cube 2.5 axe crate 8a6238
59 wheat plant 0 - blades 8fa030 drop=wheat_seeds
60 farmland low15 .6 shovel planks 60401f drop=dirt
61 furnace cube 3.5 pickaxe0 hatch 787878,1c1c1c meta=wall
62 lit_furnace cube 3.5 pickaxe0 hatch 787878,f59a28 meta=wall drop=furnace
63 standing_sign sign 1 axe planks a2834f drop=sign
64 wooden_door door 3 axe door 8a6a38
65 ladder ladder .4 axe rails 8a6a38,6d5633 climbable meta=wall
66 rail flat .7 pickaxe rails 6d5633,a8a8a8 meta=rail
67 stone_stairs stairs 2 pickaxe0 cobbles 828282
68 wall_sign wall_sign 1 axe planks a2834f meta=wall drop=sign
69 lever torch .5 - torch 707070,6d5633 meta=lever
70 stone_pressure_plate flat .5 pickaxe0 rough 8a8a8a
71 iron_door door 5 pickaxe0 door c4c4c4
72 wooden_pressure_plate flat .5 axe planks a2834f
73 redstone_ore cube 3 pickaxe2 ore 7d7d7d,b80808 drop=redstone*4
74 lit_redstone_ore cube 3 pickaxe2 ore 7d7d7d,ff2010 drop=redstone*4
75 unlit_redstone_torch torch 0 - torch 6d5633,581010 meta=torch drop=redstone_torch
76 redstone_torch torch 0 - torch 6d5633,ff2010 meta=torch
77 stone_button button .5 - rough 8a8a8a meta=button
78 snow_layer snow .1 shovel0 grain f0fbfb replaceable drop=snowball
79 ice cube .5 pickaxe ripples 8cb4fc slippery drop=-
80 snow cube .2 shovel0 grain f0fbfb drop=snowball*4
81 cactus cactus .4 - bark 11761f,3a9440
82 clay cube .6 shovel grain 9fa4b1 drop=clay_ball*4
83 reeds plant 0 - bars 94c065
84 jukebox cube 2 axe crate 6b4937
85 fence fence 2 axe planks a2834f
86 pumpkin cube 1 axe bark d07c18,c07014 meta=horizontal
87 netherrack cube .4 pickaxe0 soil 6f3634
88 soul_sand low14 .5 shovel soil 554033
89 glowstone cube .3 - molten a07a3c,fbe49c drop=glowstone_dust*3
90 portal portal -1 - ripples 6a14c8 drop=-
91 lit_pumpkin cube 1 axe hatch d07c18,fce850 meta=horizontal
92 cake low8 .5 - turf b0602c,f0e8e8 drop=-
93 unpowered_repeater low2 0 - ore a0a0a0,581010 meta=horizontal drop=repeater
94 powered_repeater low2 0 - ore a0a0a0,ff2010 meta=horizontal drop=repeater
95 stained_glass cube .3 - tinted dedede meta=colour drop=-
96 trapdoor trapdoor 3 axe crate 7e5d2d
97 monster_egg cube .75 - rough 7d7d7d meta=egg drop=-
98 stonebrick cube 1.5 pickaxe0 masonry 7c7c7c meta=stonebrick
99 brown_mushroom_block cube .2 axe grain 8d6a53 drop=-
100 red_mushroom_block cube .2 axe ore b62522,e8e0d8 drop=-
101 iron_bars pane 5 pickaxe0 bars 6d6c6a
102 glass_pane pane .3 - glass d5eef2 drop=-
103 melon_block cube 1 axe bark 8d9a24,979a26 drop=melon*5
104 pumpkin_stem plant 0 - blades 6f9a28 drop=-
105 melon_stem plant 0 - blades 6f9a28 drop=-
106 vine plant .2 shears bush 2f6414 climbable replaceable drop=-
107 fence_gate gate 2 axe planks a2834f
108 brick_stairs stairs 2 pickaxe0 bricks 985440,b0a49c
109 stone_brick_stairs stairs 1.5 pickaxe0 masonry 7c7c7c
110 mycelium cube .6 shovel turf 866043,6f6369 drop=dirt
111 waterlily low1.5 0 - foliage 208030
112 nether_brick cube 2 pickaxe0 bricks 38191f,1c0e11
113 nether_brick_fence fence 2 pickaxe0 bricks 38191f,1c0e11
114 nether_brick_stairs stairs 2 pickaxe0 bricks 38191f,1c0e11
115 nether_wart plant 0 - bush 7a1518
116 enchanting_table low12 5 pickaxe0 turf 1a1428,a02828
117 brewing_stand low2 .5 pickaxe0 cobbles 7a6a58
118 cauldron cube 2 pickaxe0 metal 3c3c3c
119 end_portal portal -1 - ore 0c0c14,48a090 drop=-
120 end_portal_frame low13 -1 - turf dde0a5,41705f meta=horizontal
121 end_stone cube 3 pickaxe0 rough dde0a5
122 dragon_egg chest 3 - blotches 140a1a falls
123 redstone_lamp cube .3 - crate 5e3820
124 lit_redstone_lamp cube .3 - crate e0b070 drop=redstone_lamp
125 double_wooden_slab cube 2 axe planks a2834f meta=wood drop=wooden_slab*2
126 wooden_slab slab 2 axe planks a2834f meta=wood,slab_half
127 cocoa pot .2 axe grain 9a5a24 meta=horizontal drop=dye
128 sandstone_stairs stairs .8 pickaxe0 strata d9d19d
129 emerald_ore cube 3 pickaxe2 ore 7d7d7d,17dd62 drop=emerald
130 ender_chest chest 22.5 pickaxe0 crate 2c3e40 meta=wall drop=obsidian*8
131 tripwire_hook button 0 - planks 8a8070 meta=horizontal
132 tripwire flat 0 - web c0c0c0 drop=string
133 emerald_block cube 5 pickaxe2 metal 51d975
134 spruce_stairs stairs 2 axe planks 684e2f
135 birch_stairs stairs 2 axe planks c4b37b
136 jungle_stairs stairs 2 axe planks 9a6e4d
137 command_block cube -1 - hatch b2896f,c8c8c8 meta=six_directions
138 beacon cube 3 - metal 75ddd7
139 cobblestone_wall wall 2 pickaxe0 cobbles 828282
140 flower_pot pot 0 - grain 764133
141 carrots plant 0 - blades 2c9a14 drop=carrot
142 potatoes plant 0 - blades 34a428 drop=potato
143 wooden_button button .5 axe planks a2834f meta=button
144 skull pot 1 - grain b8b8b8 meta=six_directions
145 anvil cube 5 pickaxe0 metal 414141 falls meta=horizontal
146 trapped_chest chest 2.5 axe crate a0702a meta=wall
147 light_weighted_pressure_plate flat .5 pickaxe0 metal f9e04b
148 heavy_weighted_pressure_plate flat .5 pickaxe0 metal dcdcdc
149 unpowered_comparator low2 0 - ore a0a0a0,581010 meta=horizontal drop=comparator
150 powered_comparator low2 0 - ore a0a0a0,ff2010 meta=horizontal drop=comparator
151 daylight_detector low6 .2 axe crate 83745f
152 redstone_block cube 5 pickaxe0 metal b81c0a
153 quartz_ore cube 3 pickaxe0 ore 6f3634,e6dcd2 drop=quartz
154 hopper cube 3 pickaxe0 metal 434343 meta=six_directions
155 quartz_block cube .8 pickaxe0 grain ece9e2
156 quartz_stairs stairs .8 pickaxe0 grain ece9e2
157 activator_rail flat .7 pickaxe rails 6d3020,a8a8a8 meta=rail
158 dropper cube 3.5 pickaxe0 hatch 787878,303030 meta=six_directions
159 stained_hardened_clay cube 1.25 pickaxe0 grain d2b2a1 meta=colour
160 stained_glass_pane pane .3 - tinted dedede meta=colour drop=-
161 leaves2 cube .2 shears foliage 3f7d22 meta=log2 drop=-
162 log2 cube 2 axe bark 696259,ad5d32 meta=log2
163 acacia_stairs stairs 2 axe planks ad5d32
164 dark_oak_stairs stairs 2 axe planks 3d2812
165 slime cube 0 - metal 78c865
166 barrier cube -1 - invisible 000000
167 iron_trapdoor trapdoor 5 pickaxe0 crate c8c8c8
168 prismarine cube 1.5 pickaxe0 cobbles 64a090
169 sea_lantern cube .3 - metal c4dcd2 drop=prismarine_crystals*2
170 hay_block cube .5 - band b09414,8a4a20
171 carpet low1 .1 - cloth dedede meta=colour
172 hardened_clay cube 1.25 pickaxe0 grain 975d43
173 coal_block cube 5 pickaxe0 rough 161616
174 packed_ice cube .5 pickaxe rough a5c3f5 slippery drop=-
175 double_plant plant 0 - blades 5f9a38 replaceable drop=-
176 standing_banner sign 1 axe cloth dedede drop=banner
177 wall_banner wall_sign 1 axe cloth dedede meta=wall drop=banner
178 daylight_detector_inverted low6 .2 axe crate 6a6d70 drop=daylight_detector
179 red_sandstone cube .8 pickaxe0 strata a6551e
180 red_sandstone_stairs stairs .8 pickaxe0 strata a6551e
181 double_stone_slab2 cube 2 pickaxe0 strata a6551e drop=stone_slab2*2
182 stone_slab2 slab 2 pickaxe0 strata a6551e meta=slab_half
183 spruce_fence_gate gate 2 axe planks 684e2f
184 birch_fence_gate gate 2 axe planks c4b37b
185 jungle_fence_gate gate 2 axe planks 9a6e4d
186 dark_oak_fence_gate gate 2 axe planks 3d2812
187 acacia_fence_gate gate 2 axe planks ad5d32
188 spruce_fence fence 2 axe planks 684e2f
189 birch_fence fence 2 axe planks c4b37b
190 jungle_fence fence 2 axe planks 9a6e4d
191 dark_oak_fence fence 2 axe planks 3d2812
192 acacia_fence fence 2 axe planks ad5d32
193 spruce_door door 3 axe door 684e2f
194 birch_door door 3 axe door d6cca0
195 jungle_door door 3 axe door 9a6e4d
196 acacia_door door 3 axe door ad5d32
197 dark_oak_door door 3 axe door 3d2812
198 end_rod rod 0 - plain ece4d8 meta=six_directions
199 chorus_plant rod .4 axe soil 603c60 drop=chorus_fruit
200 chorus_flower cube .4 axe soil 866886
201 purpur_block cube 1.5 pickaxe0 masonry a77ba7
202 purpur_pillar cube 1.5 pickaxe0 bark aa7faa,aa7faa
203 purpur_stairs stairs 1.5 pickaxe0 masonry a77ba7
204 purpur_double_slab cube 2 pickaxe0 masonry a77ba7 drop=purpur_slab*2
205 purpur_slab slab 2 pickaxe0 masonry a77ba7 meta=slab_half
206 end_bricks cube .8 pickaxe0 masonry e2e7ab
207 beetroots plant 0 - blades 3c8a28 drop=beetroot_seeds
208 grass_path low15 .65 shovel turf 866043,967d47 drop=dirt
209 end_gateway portal -1 - ore 0c0c14,48a090 drop=-
210 repeating_command_block cube -1 - hatch 8170b0,c8c8c8 meta=six_directions
211 chain_command_block cube -1 - hatch 84a597,c8c8c8 meta=six_directions
212 frosted_ice cube .5 pickaxe ripples 8cb4fc slippery drop=-
213 magma cube .5 pickaxe0 molten 5a1c14,e0701c
214 nether_wart_block cube 1 - soil 750607
215 red_nether_brick cube 2 pickaxe0 bricks 500608,2c0204
216 bone_block cube 2 pickaxe0 bark e0dcc8,cec9b2
217 structure_void none 0 - plain 000000 replaceable drop=-
218 observer cube 3 pickaxe0 hatch 606060,282828 meta=six_directions
255 structure_block cube -1 - crate 594a5a
"""

DYE_COLOURS = {
    "white": "e4e4e4", "orange": "db7d3e", "magenta": "b350bc", "light_blue": "6b8ac9",
    "yellow": "d8c82c", "lime": "41ae38", "pink": "d08499", "gray": "404040",
    "silver": "9aa1a1", "cyan": "2e6e89", "purple": "7e3db5", "blue": "2e388d",
    "brown": "4f321f", "green": "35461b", "red": "a83430", "black": "191616",
}  # fmt: skip

BLOCK_ROWS = _ROWS.strip().splitlines() + [
    f"{219 + index} {dye}_shulker_box cube 2 pickaxe crate {colour} meta=six_directions"
    for index, (dye, colour) in enumerate(DYE_COLOURS.items())
]
