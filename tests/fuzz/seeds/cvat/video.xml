<annotations><meta><task><original_size><width>16</width><height>12</height></original_size></task></meta>
<track label="a"><box frame="1" outside="0" xtl="1" ytl="1" xbr="9" ybr="8" rotation="10"/></track></annotations>
