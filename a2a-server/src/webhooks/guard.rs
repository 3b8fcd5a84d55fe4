//! Decides which addresses a webhook may point to, so that a caller cannot use the agent to reach
//! its private network (server-side request forgery).

use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

/// The ranges that IANA's registries of special addresses do not list as globally reachable. In
/// IPv6, nothing outside 2000::/3 counts as public.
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

/// A private destination that webhooks are allowed to use. It is parsed from an IP address, a range
/// such as `10.1.0.0/16`, or a host name.
#[derive(Clone, Debug, PartialEq)]
pub struct Allowance(AllowedTarget);

#[derive(Clone, Debug, PartialEq)]
enum AllowedTarget {
    Range(IpNet),
    Host(String),
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(range) = text.parse() {
            return Ok(Self(AllowedTarget::Range(range)));
        }
        if let Ok(address) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Ok(Self(AllowedTarget::Range(address.into())));
        }
        match url::Host::parse(text) {
            Ok(url::Host::Domain(name)) if !name.contains(['*', ',']) => {
                Ok(Self(AllowedTarget::Host(name)))
            }
            _ => Err(format!(
                "`{text:.100}` is not an address, a range such as 10.1.0.0/16, or a bare host name"
            )),
        }
    }
}

impl Allowance {
    fn covers(&self, host: &str, address: IpAddr) -> bool {
        match &self.0 {
            AllowedTarget::Range(range) => range.contains(&address),
            AllowedTarget::Host(name) => name.eq_ignore_ascii_case(host),
        }
    }
}

/// Whether a webhook may connect to `address`, to which the name `host` resolved.
pub(super) fn may_dial(allowed: &[Allowance], host: &str, address: IpAddr) -> bool {
    let address = embedded_ipv4(address).unwrap_or(address);
    is_public(address)
        || allowed
            .iter()
            .any(|allowance| allowance.covers(host, address))
}

fn is_public(address: IpAddr) -> bool {
    static RANGES: LazyLock<[IpNet; NOT_PUBLIC.len()]> =
        LazyLock::new(|| NOT_PUBLIC.map(|range| range.parse().expect("it is a range")));
    !RANGES.iter().any(|range| range.contains(&address))
}

/// The IPv4 address that an IPv6 address stands for, if it stands for one.
fn embedded_ipv4(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(v6) = address else {
        return None;
    };
    let (high, low) = match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] => (high, low), // IPv4-mapped
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] => (high, low), // NAT64
        [0x2002, high, low, ..] => (high, low),            // 6to4
        _ => return None,
    };
    Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(allowed: &[&str], host: &str, address: &str) -> bool {
        let allowed: Vec<_> = allowed.iter().map(|text| text.parse().unwrap()).collect();
        may_dial(&allowed, host, address.parse().unwrap())
    }

    #[test]
    fn only_public_addresses_are_dialled() {
        let private = "0.0.0.0 10.9.8.7 100.64.0.1 127.0.0.1 127.255.0.9 169.254.7.7 172.16.0.1 \
                       172.31.255.255 192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 \
                       ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 \
                       2002:7f00:1:: 2001::1 fc00::1 fd12::1 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_allowed(&[], "h", address), "{address}");
        }
        let public = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 223.255.255.255 \
                      ::ffff:11.0.0.1 64:ff9b::b00:1 2a00::1";
        for address in public.split_whitespace() {
            assert!(is_allowed(&[], "h", address), "{address}");
        }
    }

    #[test]
    fn an_allowance_covers_its_own_target_and_no_other() {
        let allowed = ["10.1.0.0/16", "[::1]", "Hooks.Internal"];
        assert!(is_allowed(&allowed, "h", "10.1.2.3"));
        assert!(is_allowed(&allowed, "h", "::ffff:10.1.2.3"));
        assert!(is_allowed(&allowed, "h", "::1"));
        assert!(is_allowed(&allowed, "hooks.internal", "192.168.0.1"));
        assert!(!is_allowed(&allowed, "h", "10.2.0.1"));
        assert!(!is_allowed(&allowed, "x.hooks.internal", "192.168.0.1"));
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
