<annotations><meta><task><labels><label><name>a</name></label></labels></task></meta>
<image name="a.png" width="16" height="12">
<polygon label="a" points="1,1;9,2;5,8" group_id="1"/>
<box label="a" xtl="1" ytl="1" xbr="9" ybr="8" group_id="1"/>
<ellipse label="b" cx="8" cy="6" rx="5" ry="2" rotation="30"/>
<mask label="a" rle="1, 4, 2, 5" left="3" top="2" width="4" height="3"/>
</image></annotations>
