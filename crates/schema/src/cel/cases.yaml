# Rules, with values that the API server accepts and refuses. A value is a string unless `type` says otherwise.
# The unit tests hold the evaluator to this table, and the cluster tests hold a real API server to it.

types:
  string: {type: string, maxLength: 300}
  strings: {type: array, maxItems: 8, items: {type: string, maxLength: 99}}
  integers: {type: array, maxItems: 8, items: {type: integer}}
  numbers: {type: array, maxItems: 8, items: {type: number}}
  times: {type: array, maxItems: 8, items: {type: string, format: date-time}}
  dates: {type: array, maxItems: 8, items: {type: string, format: date}}
  durations: {type: array, maxItems: 8, items: {type: string, format: duration}}
  bytes: {type: string, format: byte, maxLength: 99}
  object: {type: object, properties: {a: {type: integer}}}

cases:
  # Quantities
  - rule: isQuantity(self)
    accepted: ["1", "-1.5Gi", "+.5", "1.", "100m", "1e3", "1E-3", "1E", "8Ei", "007k", "1e99", "Ki", ".", "+"]
    refused: ["", "1K", "1ki", "1 Gi", "1Gib", "1e", "1e1.5", "1.2.3", "one", "--1", "Ei", "1e99999999999999999999"]
  - rule: quantity(self).isLessThan(quantity('1Gi'))
    accepted: ["1G", "1023Mi", "-8Ei", "0.999Gi"]
    refused: ["1Gi", "1024Mi", "2e9", "lots"]
  - rule: quantity(self[0]) == quantity(self[1]) && quantity(self[0]).compareTo(quantity(self[1])) == 0
    type: strings
    accepted: [["1k", "1000"], ["0.5Ki", "512"], ["1e-12", "1n"], ["-1.1n", "-2n"], ["9Ei", "9223372036854775807"], ["0e50", "0"]]
    refused: [["1k", "1Ki"], ["1m", "1M"]]
  - rule: quantity(self).isInteger()
    accepted: ["1", "1.5k", "1Gi", "10Ti", "9E", "-3", "1.", "0"]
    refused: ["1.5", "100m", "1000m", "1.0", "1.5Gi", "100Ti", "1Pi", "10E", "1000000000000000000"]
  - rule: quantity(self).add(quantity('1k')).sub(24).add(48).sub(quantity('1Ki')).asInteger() == 5000
    accepted: ["5k", "5000"]
    refused: ["5001", "5000.5", "5000000m"]
  - rule: sign(quantity(self)) == -1 || quantity(self).asApproximateFloat() == 0.25 || quantity(self).isGreaterThan(quantity('1'))
    accepted: ["-1n", "250m", "1001m"]
    refused: ["0", "1"]

  # URLs
  - rule: isURL(self)
    accepted: ["https://example.com", "/a/b", "//a", "mailto:a@example.com", "a:", "*", "https://u:p@[::1]:80/?%#x", "https://é.example", "https:///a b", "http://a:/"]
    refused: ["", "example.com", "../a", ":a", "1a://b", "https://a b", "https://a:b", "https://a#b", "https://a/%zz", "https://[::1", "https://a/\t", "https://%41", "https://a b@c"]
  - rule: "[url(self[0]).getScheme(), url(self[0]).getHost(), url(self[0]).getHostname(), url(self[0]).getPort()] == [self[1], self[2], self[3], self[4]]"
    type: strings
    accepted:
      - ["HTTPS://u@Example.com:443/", https, "Example.com:443", Example.com, "443"]
      - ["http://[::1]:80", http, "[::1]:80", "::1", "80"]
      - ["http://[::1]", http, "[::1]", "::1", ""]
      - ["/path", "", "", "", ""]
      - ["//host/path", "", host, host, ""]
      - ["mailto:a@b", mailto, "", "", ""]
    refused: [["example.com", "", "", "", ""]]
  - rule: url(self[0]).getEscapedPath() == self[1]
    type: strings
    accepted: [["https://a", ""], ["https://a/b c/é", "/b%20c/%C3%A9"], ["/a%2fb/../(c)?d#e", "/a%2fb/../(c)"], ["/a%2fb (c)", "/a/b%20%28c%29"], ["/a#b", "/a"], ["a:b", ""]]
    refused: [["https://a", "/"]]
  - rule: "url(self).getQuery() == {'a': ['1', 'b c'], 'k': ['']}"
    accepted: ["/?a=1&k&a=b+c", "/?a=%31&a=b%20c&k=&&x=%&y;z#f"]
    refused: ["/?a=b+c&a=1&k", "/"]

  # IP addresses and CIDR ranges
  - rule: isIP(self)
    accepted: ["10.0.0.1", "::", "2001:DB8::1", "::1.2.3.4"]
    refused: ["", "10.0.0", "010.0.0.1", "10.0.0.256", "::ffff:1.2.3.4", "::ffff:102:304", "fe80::1%eth0", "10.0.0.1/8"]
  - rule: ip.isCanonical(self) && string(ip(self)) == self
    accepted: ["10.0.0.1", "2001:db8::1", "1:0:1:1:1:1:1:1"]
    refused: ["2001:DB8::1", "2001:db8:0:0:0:0:0:1", "::1.2.3.4", "x"]
  - rule: ip(self).isGlobalUnicast() && ip(self).family() == 4
    accepted: ["10.0.0.1", "8.8.8.8"]
    refused: ["0.0.0.0", "127.0.0.1", "169.254.0.1", "224.0.1.1", "255.255.255.255", "2001:db8::1"]
  - rule: ip(self).isUnspecified() || ip(self).isLoopback() || ip(self).isLinkLocalUnicast() || ip(self).isLinkLocalMulticast()
    accepted: ["::", "::1", "127.1.1.1", "fe80::1", "169.254.0.1", "224.0.0.9", "ff02::1", "ff12::1"]
    refused: ["224.0.1.1", "ff05::1", "fec0::1"]
  - rule: isCIDR(self)
    accepted: ["10.0.0.0/8", "10.0.0.1/8", "::/0", "::1/128"]
    refused: ["10.0.0.0", "10.0.0.0/33", "10.0.0.0/08", "10.0.0.0/+8", "::ffff:1.2.3.4/128"]
  - rule: cidr('10.0.0.0/16').containsCIDR(self) && cidr('10.0.0.0/16').containsCIDR(cidr(self))
    accepted: ["10.0.0.0/16", "10.0.3.7/24"]
    refused: ["10.0.0.0/8", "10.1.0.0/24", "::/64", "x"]
  - rule: cidr(self).containsIP('10.0.0.1') && cidr(self).containsIP(ip('10.0.0.2'))
    accepted: ["0.0.0.0/0", "10.0.0.3/30"]
    refused: ["10.0.0.0/31", "::/0"]
  - rule: cidr(self) == cidr(self).masked() && cidr(self).prefixLength() == 8 && !(cidr(self).ip() == ip('11.0.0.0'))
    accepted: ["10.0.0.0/8", "ff00::/8"]
    refused: ["10.0.0.1/8", "10.0.0.0/9", "11.0.0.0/8"]
  - rule: string(cidr(self)) == '2001:db8::1/64'
    accepted: ["2001:DB8:0::1/64"]
    refused: ["2001:db8::/64"]
  - rule: self.all(ip, isIP(ip) && ip.contains('.'))
    type: strings
    accepted: [["10.0.0.1"]]
    refused: [["::1"]]

  # Semantic versions
  - rule: isSemver(self)
    accepted: ["1.2.3", "1.2.3-rc.1+build.05"]
    refused: ["", "v1.2.3", "1.2", "01.2.3", "1.2.3-01", "1.2.3-", " 1.2.3"]
  - rule: isSemver(self, true) && semver(self, true).major() == 1 && semver(self, true).minor() + semver(self, true).patch() == 0
    accepted: ["v1", "1.0", "01.00.00", "v1.0.00-rc"]
    refused: ["1-rc", "1.0+b", "1.1", "vv1"]
  - rule: semver(self).isGreaterThan(semver('1.2.3-rc.2')) && semver(self).isLessThan(semver('1.10.0'))
    accepted: ["1.2.3", "1.2.3-rc.10", "1.9.0"]
    refused: ["1.2.3-rc.2+b", "1.2.3-beta", "1.10.0", "x"]
  - rule: semver(self) == semver('1.0.0+a') && semver(self).compareTo(semver('1.0.0')) == 0
    accepted: ["1.0.0+b"]
    refused: ["1.0.0-a"]

  # Named formats
  - rule: "!format.dns1123Label().validate(self).hasValue()"
    accepted: [a, 1-a]
    refused: ["", A, a-, a.b, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
  - rule: "!format.dns1123Subdomain().validate(self).hasValue()"
    accepted: [a.b-c, aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]
    refused: [a..b, a.-b, a_b]
  - rule: "!format.dns1035Label().validate(self).hasValue()"
    accepted: [a-1]
    refused: [1-a]
  - rule: "!format.named(self[0]).value().validate(self[1]).hasValue()"
    type: strings
    accepted:
      - [dns1123LabelPrefix, 1-]
      - [dns1123LabelPrefix, a_-]
      - [dns1123SubdomainPrefix, a.b-]
      - [dns1035LabelPrefix, ab-]
      - [qualifiedName, example.com/A_b]
      - [labelValue, ""]
      - [uri, "https://example.com"]
      - [uuid, 123e4567-E89B-12d3-a456426614174000]
      - [byte, aGk=]
      - [byte, aGl=]
      - [date, "2024-02-29"]
      - [datetime, "2024-01-01t23:59:59.5+01:00"]
    refused:
      - [dns1123LabelPrefix, "-"]
      - [dns1035LabelPrefix, 1a-]
      - [qualifiedName, a/b/c]
      - [qualifiedName, ""]
      - [labelValue, a/b]
      - [uri, example.com]
      - [uuid, 1-23e4567e89b12d3a456426614174000]
      - [byte, aGk]
      - [byte, ""]
      - [date, "2023-02-29"]
      - [datetime, "2024-01-01 00:00:00Z"]
      - [datetime, "2024-01-01T00:00Z"]
      - [datetime, "2024-01-01T23:59:60Z"]
      - [colour, red]

  # Lists and sets
  - rule: self.isSorted() && self.min() == 1 && self.max() == 3 && self.sum() == 6
    type: integers
    accepted: [[1, 2, 3], [1, 1, 1, 3]]
    refused: [[], [3, 2, 1], [1, 3]]
  - rule: self.sum() >= 0
    type: integers
    accepted: [[]]
    refused: [[-1], [9223372036854775807, 1]]
  - rule: self.sum() == 1.5 && self[0] / self[1] == 1.0
    type: numbers
    accepted: [[0.75, 0.75], [1, 1, -0.5]]
    refused: [[3, 2, -3.5]]
  - rule: self.indexOf('a') == 1 && self.lastIndexOf('a') == 2 && self.indexOf('z') == -1
    type: strings
    accepted: [[b, a, a]]
    refused: [[b, a], [z, a, a]]
  - rule: sets.contains(self, [1, 2]) && !sets.equivalent(self, [2, 1]) && !sets.intersects(self, [9])
    type: integers
    accepted: [[3, 2, 1]]
    refused: [[1, 3], [1, 2, 2], [1, 2, 9]]

  # Regular expressions and strings
  - rule: self.find('\\d+') == '12' && self.findAll('\\d+', 2) == ['12', '3'] && self.findAll('\\d+').size() == 3
    accepted: ["a12 ٣ 3 4"]
    refused: ["12 3", "1 2 3", ""]
  - rule: self.findAll('a*', -1) == ['', 'aa', ''] && self.find('z') == '' && self.findAll('a', 0).size() == 0
    accepted: [éaab]
    refused: [aa]
  - rule: self.trim().lowerAscii().replace('-', '.').split('.') == ['a', 'b']
    accepted: [" A-b "]
    refused: [a_b]
  - rule: self.join('/') == 'a/b' && '%s:%d'.format([self[0], 1]) == 'a:1'
    type: strings
    accepted: [[a, b]]
    refused: [[a/b], [b, a]]
  - rule: self.substring(1, 3).upperAscii() != 'BC' && self.charAt(0) == 'é' && strings.quote(self).indexOf('é') == 1
    accepted: [éxy]
    refused: [ébc, éx]

  # Optionals
  - rule: self.?a.orValue(1) == 1 && self.?a.optMap(a, a + 1).or(optional.of(2)).value() == 2
    type: object
    accepted: [{}, {a: 1}]
    refused: [{a: 2}]
  - rule: self.?a.value() > 0
    type: object
    accepted: [{a: 1}]
    refused: [{}]
  - rule: self.first() == self.last() && self[?1].orValue(0) == 0
    type: integers
    accepted: [[], [1], [1, 0, 1]]
    refused: [[1, 0], [1, 1]]

  # Strings that a format gives another type
  - rule: self[0] < self[1]
    type: times
    accepted: [["2024-01-01T02:00:00+03:00", "2024-01-01T01:00:00Z"]]
    refused: [["2024-01-01T01:00:00Z", "2024-01-01T02:00:00+03:00"]]
  - rule: self[1] - self[0] == duration('24h')
    type: dates
    accepted: [["2024-02-29", "2024-03-01"]]
    refused: [["2024-02-28", "2024-03-01"]]
  - rule: self.sum() <= duration('1h') && self.isSorted()
    type: durations
    accepted: [[1h], [90s, 30m]]
    refused: [[30m, 31m], [10m, 90s]]
  - rule: self == b'hi'
    type: bytes
    accepted: [aGk=]
    refused: [aGo=]
