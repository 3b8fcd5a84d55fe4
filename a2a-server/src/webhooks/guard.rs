//! Which addresses a caller may have the agent post to.

use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

/// What IANA's registries of special addresses do not call globally reachable. In IPv6 only 2000::/3 is considered.
const NOT_PUBLIC: [&str; 19] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "::/3",
    "4000::/2",
    "8000::/1",
    "2001::/23",
    "2001:db8::/32",
];

/// A private place that webhooks may name all the same: an address, a range such as `10.1.0.0/16`, or a host's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Allowance(Place);

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Range(IpNet),
    Host(String),
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = text.parse().or_else(|_| {
            text.trim_matches(['[', ']'])
                .parse::<IpAddr>()
                .map(IpNet::from)
        });
        match (range, url::Host::parse(text)) {
            (Ok(range), _) => Ok(Self(Place::Range(range))),
            (_, Ok(url::Host::Domain(name))) if !name.contains(['*', ',']) => {
                Ok(Self(Place::Host(name)))
            }
            _ => Err(format!(
                "`{text:.100}` is not an address, a range such as 10.1.0.0/16, or a bare host name"
            )),
        }
    }
}

/// The IPv4 address that an IPv6 one stands for, by mapping, NAT64 or 6to4.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else {
        return address;
    };
    let v4 = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into();
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => v4(high, low),
        _ => address,
    }
}

/// Whether `address`, which was found for `host`, may be dialled.
pub(super) fn may_dial(allowed: &[Allowance], host: &str, address: IpAddr) -> bool {
    static RANGES: LazyLock<[IpNet; NOT_PUBLIC.len()]> =
        LazyLock::new(|| NOT_PUBLIC.map(|range| range.parse().expect("it is a range")));
    let address = unwrapped(address);
    let allows = |Allowance(place): &Allowance| match place {
        Place::Range(range) => range.contains(&address),
        Place::Host(name) => name.eq_ignore_ascii_case(host),
    };
    !RANGES.iter().any(|range| range.contains(&address)) || allowed.iter().any(allows)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dials(allowed: &[&str], host: &str, address: &str) -> bool {
        let allowed: Vec<_> = allowed.iter().map(|text| text.parse().unwrap()).collect();
        may_dial(&allowed, host, address.parse().unwrap())
    }

    #[test]
    fn only_public_addresses_are_dialled() {
        let private = "0.0.0.0 10.9.8.7 100.64.0.1 127.0.0.1 127.255.0.9 169.254.7.7 172.16.0.1 172.31.255.255 192.168.1.1 \
                       198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 \
                       64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 fc00::1 fd12::1 fe80::1 ff02::1";
        let public = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::b00:1 2a00::1";
        assert_eq!(
            private
                .split_whitespace()
                .find(|address| dials(&[], "h", address)),
            None
        );
        assert_eq!(
            public
                .split_whitespace()
                .find(|address| !dials(&[], "h", address)),
            None
        );
    }

    #[test]
    fn an_allowance_opens_its_own_place_and_no_other() {
        let allowed = ["10.1.0.0/16", "[::1]", "Hooks.Internal"];
        assert!(
            dials(&allowed, "h", "10.1.2.3")
                && dials(&allowed, "h", "::ffff:10.1.2.3")
                && dials(&allowed, "h", "::1")
        );
        assert!(dials(&allowed, "hooks.internal", "192.168.0.1"));
        assert!(
            !dials(&allowed, "h", "10.2.0.1")
                && !dials(&allowed, "x.hooks.internal", "192.168.0.1")
        );
        for wrong in [
            "http://hooks.internal",
            "hooks.internal:80",
            "*.internal",
            "10.0.0.0/33",
            "",
        ] {
            assert!(wrong.parse::<Allowance>().is_err(), "{wrong}");
        }
    }
}
